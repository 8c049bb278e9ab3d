"""The files of MMF, the toolkit in which M4C-Captioner was released."""
