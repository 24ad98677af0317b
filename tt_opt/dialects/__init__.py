"""The ops, each declared once. Importing a dialect registers its ops."""
