"""One run: settings, conversation, usage, model requests, authorization and the rules for responses."""
