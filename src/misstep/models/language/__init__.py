"""What local and remote language models share: options, the reply cache and token budgets."""
