"""Operations on notes: propose, review, approve, supersede and forget."""
