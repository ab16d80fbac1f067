"""The flows that come with gpubio. They use its public API alone, so any of them can be copied and changed."""
