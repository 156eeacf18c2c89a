"""The types that every part of the doctor shares."""
