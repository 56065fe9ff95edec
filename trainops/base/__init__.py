"""What every other package needs: element types, files, memory, keys and signals."""
