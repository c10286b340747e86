"""The language server: findings as diagnostics, and change sets as quick-fixes."""
