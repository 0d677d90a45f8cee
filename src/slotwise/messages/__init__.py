"""Mail and chat: who hears of what, when, in which words and by which route."""
