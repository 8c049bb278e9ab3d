"""Between a location and its bytes: folders, URLs, and the members of archives."""
