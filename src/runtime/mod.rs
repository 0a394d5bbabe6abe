//! The job around a process: settings, launchers and news of failures.
