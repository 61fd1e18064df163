import unittest

import stats


class Mean(unittest.TestCase):
    def test_keeps_the_fraction(self):
        self.assertEqual(stats.mean([1, 2]), 1.5)
