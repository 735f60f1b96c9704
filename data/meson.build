# Files that are installed beside the program.
