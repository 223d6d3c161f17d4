"""From records to flows: a module for each kind of record, and `decoder` to tell them apart."""
