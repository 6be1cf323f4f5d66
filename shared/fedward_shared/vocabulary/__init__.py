"""The clinical names that every site shares: measurements, drugs, organisms, diagnoses and procedures."""
