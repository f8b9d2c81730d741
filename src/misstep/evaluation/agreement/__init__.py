"""How far label files, or the annotators in a store, agree."""
