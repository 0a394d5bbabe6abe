//! File access.
