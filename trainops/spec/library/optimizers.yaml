define:
