"""`python -m misstep` is the `misstep` command."""

from misstep.app.cli import main

if __name__ == "__main__":
    main()
