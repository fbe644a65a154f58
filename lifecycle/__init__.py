"""Operations on vaults: notes, review, brief, recall, leases, outbox and sync. They return values and never print."""
