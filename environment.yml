# detectron2 is not on PyPI, so it comes from conda-forge, and lstmr and PaddleOCR from pip.
# In this folder: conda env create -f environment.yml && conda activate lstmr
# For a GPU, change cpu* to cuda*. Each build is made for one version of Python, so the solver chooses it.
name: lstmr
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.13
  - detectron2=*=cpu*
  - pytorch>=2.10
  - torchvision>=0.25
  - setuptools<82 # detectron2's model zoo imports pkg_resources.
  - numpy<2.4 # PaddleOCR's limit
  - pip
  - pip:
      - .[paddle]
