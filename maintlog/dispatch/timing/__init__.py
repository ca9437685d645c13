"""When to repair one asset: repair costs, timing costs and regret."""
