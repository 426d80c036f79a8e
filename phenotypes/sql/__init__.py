"""The compiler from definitions to SQLAlchemy Core. It emits named stages and runs nothing."""
