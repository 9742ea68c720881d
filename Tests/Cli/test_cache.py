"""`kiln cache`, and kernels that outlive a process."""

import os

from harness import KilnTest


class CacheTest(KilnTest):
    def test_shows_and_clears_what_a_query_compiled(self) -> None:
        env = os.environ | {"KILN_CACHE_DIR": str(self.folder / "cache")}
        query = ("--data", "data", "SELECT sum(legs) AS n FROM pets WHERE legs > 2")
        self.assertRegex(self.kiln("cache", env=env).stdout, r"Kernels +0\n")

        self.assertEqual(self.csv(*query, env=env), "n\n14\n")
        filled = self.kiln("cache", env=env).stdout
        self.assertRegex(filled, r"Kernels +[1-9]")
        self.assertEqual(self.csv(*query, env=env), "n\n14\n")
        self.assertEqual(self.kiln("cache", env=env).stdout, filled)

        self.assertRegex(self.kiln("cache", "clear", env=env).stdout, r"Deleted [1-9]")
        self.assertRegex(self.kiln("cache", env=env).stdout, r"Kernels +0\n")

    def test_says_that_it_is_off(self) -> None:
        self.assertIn("KILN_CACHE_DIR is off", self.kiln("cache").stdout)
        self.kiln("cache", "clear", status=1)

    def test_refuses_an_unknown_action(self) -> None:
        self.assertIn("'purge'", self.kiln("cache", "purge", status=2).stderr)
