"""One module for each family of file formats. Each imports its library only when it is used."""
