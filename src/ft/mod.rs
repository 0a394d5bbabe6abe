//! Agreement and revocation.
