"""`accelerate launch train/grpo.py --phase 2`, the same as `dispatchlab train --phase 2`."""

import sys

from dispatchlab.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
