"""The critic-critic student of Montagne, Delepoulle and Preux."""
