"""`python -m tensorjt`."""

from tensorjt.cli import main

if __name__ == "__main__":
    main()
