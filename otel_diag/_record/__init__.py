"""One span's life, from its start to its end in the journal. Every API and integration records through here."""
