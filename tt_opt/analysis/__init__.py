"""Facts about IR, and the plans that passes and emitters share."""
