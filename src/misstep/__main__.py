"""`python -m misstep` is the `misstep` command."""

from misstep.app import main

if __name__ == "__main__":
    main()
