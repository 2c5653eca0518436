"""A product that is small enough to test the checker on."""


class Tank:
    level = 0

    def fill(self, amount):
        if self.level + amount > 5:
            return False
        self.level += amount
        return True

    def drain(self):
        self.level *= 0
