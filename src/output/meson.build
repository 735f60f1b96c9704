# Files that are embedded in the program.
