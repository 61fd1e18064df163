import hashlib
from pathlib import Path

import matplotlib.pyplot as plt

plt.plot([1, 2, 3], [1, 4, 9], label="squares")
plt.legend()
plt.savefig("chart.png")
plt.savefig("chart.pdf")
print(hashlib.sha256(Path("chart.png").read_bytes()).hexdigest())
print(Path("chart.pdf").read_bytes()[:5])
