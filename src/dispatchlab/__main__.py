"""`python -m dispatchlab`, for where the command is not on the path, as in a notebook."""

from dispatchlab.cli import main

if __name__ == "__main__":
    main()
