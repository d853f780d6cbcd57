"""`python -m millpond` is the `millpond` command."""

from millpond import _command

if __name__ == "__main__":
    _command.main()
