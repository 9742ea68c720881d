"""The manual's Python sessions and SQL. Its C, C++, CMake and shell are built in test_install."""

import contextlib
import doctest
import unittest

from outside import BARE, BUILD, ROOT, new_folder, run, snippets

PAGES = ["README.md", *(str(page.relative_to(ROOT)) for page in sorted(ROOT.glob("docs/**/*.md")))]


class DocsTest(unittest.TestCase):
    def test_python_sessions_print_what_they_show(self) -> None:
        runner = doctest.DocTestRunner()
        for page in filter(lambda page: (ROOT / page).exists(), PAGES):
            session = "\n".join(snippets(page, "pycon"))
            with contextlib.chdir(new_folder(type(self))):
                runner.run(doctest.DocTestParser().get_doctest(session, {}, page, page, 0))
        self.assertGreater(runner.tries, 0)
        self.assertEqual(runner.failures, 0)

    def test_sql_is_native_and_gives_what_its_comments_say(self) -> None:
        command = [
            str(BUILD / "bin/kiln"),
            "sql",
            "--no-fallback",
            "--format",
            "csv",
            "--null",
            "NULL",
        ]
        for script in snippets("docs/sql.md", "sql"):
            lines = run(*command, script, cwd=new_folder(type(self)), env=BARE).splitlines()
            comments = [line.split("-- ")[1] for line in script.splitlines() if "-- " in line]
            self.assertTrue(lines)
            self.assertEqual(lines[1::2][: len(comments)], comments)
