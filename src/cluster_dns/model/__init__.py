"""The values that all other parts share. Nothing here renders, decides or sends anything."""
