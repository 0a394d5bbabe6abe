//! Type maps, packing and external32.
