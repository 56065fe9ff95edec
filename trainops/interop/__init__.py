"""Other tools' models, turned into specs and back."""
