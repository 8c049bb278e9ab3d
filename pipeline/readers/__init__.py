"""Caption files and image folders, read into `Item`s."""
