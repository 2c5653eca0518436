"""The web tools: fetching, searching, scraping and crawling; Wikipedia; the weather."""
