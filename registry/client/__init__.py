"""What an application uses to fetch prompts and report how they did."""
