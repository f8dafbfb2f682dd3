"""The one recording core, behind every API and integration."""
