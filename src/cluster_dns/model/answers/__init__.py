"""What a DNS config answers, in terms that two configs can be compared in."""
