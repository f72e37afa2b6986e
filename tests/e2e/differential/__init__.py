"""Random commands, and how replies to them are compared. test_differential.py drives them."""
