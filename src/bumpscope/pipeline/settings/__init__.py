"""The analysis file: its tables, the rules of their keys, and its reader."""
