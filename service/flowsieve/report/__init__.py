"""A hunt as one HTML file, with a picture of each incident's evidence."""
