"""A registry behind `promptstem serve`, reached over HTTP."""
