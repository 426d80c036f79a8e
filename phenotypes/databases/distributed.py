"""What a back end offers if it can run Python where the records are."""

from abc import abstractmethod
from collections.abc import Callable, Iterator

from phenotypes.databases.base import Columns, Database
from phenotypes.sql.expressions import Query

ROW = "row_id"
PERSON = "first_row"  # a person is known by the first of their rows
PartWork = Callable[[Columns, Columns], Iterator[Columns]]  # takes the rows, in order, and the records of some persons


class DistributedDatabase(Database):
    @abstractmethod
    def by_persons(self, rows: Query, records: Query, work: PartWork) -> Iterator[Columns]:
        """Runs the work on parts of the persons, and yields its results in any order. No record is fetched.

        Both queries have the column `PERSON`, and only the rows have `ROW`. It must be possible to pickle the work.
        """
