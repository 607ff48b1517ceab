"""From page views to vectors: visitors, sections, profiles and normalizers."""
