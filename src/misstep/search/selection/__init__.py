"""Choosing among solutions that exist already, and measuring what each rule gains."""
