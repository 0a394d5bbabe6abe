//! Messages: matching, requests and progress.
