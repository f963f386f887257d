// What outlasts a restart. It is written twice over, in turn, so that a kill can tear only one copy.
// An entry is sent only once both copies hold it, so either one alone is enough.

#define MEMORY_COPIES 2
#define MEMORY_PATIENCE_SECONDS 10

bool g_memory_loaded = false;
bool g_memory_lost = false;      // an order may be under way that nothing records
bool g_memory_wiped = false;     // it was lost in a folder where the EA has run before
bool g_memory_failing = false;
long g_failing_moment = 0;
long g_memory_moment = 0;
long g_generation = 0;
string g_saved = "";

void ResetMemory()
{
   g_memory_loaded = false;
   g_memory_lost = false;
   g_memory_wiped = false;
   g_memory_failing = false;
   g_memory_moment = 0;
   g_generation = 0;
   g_saved = "";
}

string MemoryName(const int copy)
{
   return "expert.memory" + IntegerToString(copy + 1);
}

string WholeColumn(const long value)
{
   return IntegerToString(value) + ",";
}

string DecimalColumn(const double value)
{
   return DoubleToString(value, 8) + ",";
}

string BookLine(const Book &book)
{
   return FieldLine("book", WholeColumn(book.sequence) + WholeColumn(book.entered) + WholeColumn(book.refusal)
                    + WholeColumn(book.retcode) + DecimalColumn(book.entry_lots) + DecimalColumn(book.entry_stop)
                    + WholeColumn(book.entry_since) + WholeColumn(book.entry_after) + WholeColumn(book.closing)
                    + WholeColumn(book.close_side) + DecimalColumn(book.close_leaves) + book.symbol);
}

void RecallBook(const string line)
{
   string columns[];
   if(!BarcastColumns(line, 12, columns))
      return;
   int index = OpenBook(columns[11]);
   g_books[index].sequence = StringToInteger(columns[0]);
   g_books[index].entered = StringToInteger(columns[1]);
   g_books[index].refusal = StringToInteger(columns[2]);
   g_books[index].retcode = StringToInteger(columns[3]);
   g_books[index].entry_lots = StringToDouble(columns[4]);
   g_books[index].entry_stop = StringToDouble(columns[5]);
   g_books[index].entry_since = StringToInteger(columns[6]);
   g_books[index].entry_after = StringToInteger(columns[7]);
   g_books[index].closing = StringToInteger(columns[8]);
   g_books[index].close_side = (int)StringToInteger(columns[9]);
   g_books[index].close_leaves = StringToDouble(columns[10]);
}

string HoldingLine(const Holding &holding)
{
   return FieldLine("holding", WholeColumn(holding.id) + DecimalColumn(holding.own_lots)
                    + DecimalColumn(holding.tightest_stop) + holding.symbol);
}

void RecallHolding(const string line)
{
   string columns[];
   if(BarcastColumns(line, 4, columns))
      AddHolding(columns[3], StringToInteger(columns[0]), StringToDouble(columns[1]), StringToDouble(columns[2]));
}

string MemoryLines()
{
   string lines = IdentityLines() + FieldLine("mode", g_mode) + FieldLine("lost", g_memory_lost ? "1" : "0")
                  + FieldLine("day", IntegerToString(g_day)) + FieldLine("capped_day", IntegerToString(g_capped_day))
                  + FieldLine("opening_balance", DoubleToString(g_opening_balance, 8));
   for(int i = 0; i < ArraySize(g_books); i++)
      lines += BookLine(g_books[i]);
   for(int i = 0; i < ArraySize(g_holdings); i++)
      lines += HoldingLine(g_holdings[i]);
   return lines;
}

void Recall(const BarcastField &fields[])
{
   ResetBooks();
   g_generation = StringToInteger(BarcastValue(fields, "generation"));
   g_mode = BarcastValue(fields, "mode");
   g_memory_lost = BarcastValue(fields, "lost") != "0";
   g_day = StringToInteger(BarcastValue(fields, "day"));
   g_capped_day = StringToInteger(BarcastValue(fields, "capped_day"));
   g_opening_balance = StringToDouble(BarcastValue(fields, "opening_balance"));
   g_reconciled_moment = g_now;
   for(int i = 0; i < ArraySize(fields); i++)
   {
      if(fields[i].key == "book")
         RecallBook(fields[i].value);
      else if(fields[i].key == "holding")
         RecallHolding(fields[i].value);
   }
}

// Returns false while a copy is there but cannot be opened, as when a virus scanner holds it.
bool LoadMemory()
{
   if(g_memory_loaded)
      return true;
   if(g_memory_moment == 0)
      g_memory_moment = g_now;
   bool is_held = false;
   for(int copy = 0; copy < MEMORY_COPIES; copy++)
   {
      string path = InFolder(MemoryName(copy));
      uchar bytes[];
      BarcastField fields[];
      if(!BarcastReadBytes(path, BARCAST_MAX_BYTES, bytes))
         is_held = is_held || FileIsExist(path, FILE_COMMON);
      else if(BarcastUnseal("memory", bytes, fields) && HasOwnIdentity(fields)
              && StringToInteger(BarcastValue(fields, "generation")) > g_generation)
         Recall(fields);
   }
   if(is_held && g_now - g_memory_moment < MEMORY_PATIENCE_SECONDS * 1000)
      return false;
   // A first start looks just like a wiped folder, so it is treated as one.
   g_memory_lost = g_memory_lost || g_generation == 0;
   g_memory_wiped = g_generation == 0 && FileIsExist(InFolder("expert.beat"), FILE_COMMON);
   g_memory_moment = g_now;
   g_memory_loaded = true;
   return true;
}

// Any signal that was there when the memory went may have had its entry.
void ForgoSignalsIfWiped()
{
   for(int i = 0; g_memory_wiped && i < ArraySize(g_books); i++)
      g_books[i].entered = g_books[i].sequence;
   g_memory_wiped = false;
}

// Nothing here records Barcast's own orders. One may be under way, and others may have tightened the stops.
void AllowForDirectOrders()
{
   g_memory_lost = true;
   g_memory_moment = g_now;
   for(int i = 0; i < ArraySize(g_books); i++)
      g_books[i].entry_stop = 0;
   for(int i = 0; i < ArraySize(g_holdings); i++)
      g_holdings[i].tightest_stop = 0;
}

// By then any order sent before the loss shows in the positions, orders or deals.
void SettleLostMemory()
{
   if(HasWatched(g_memory_moment, SETTLE_SECONDS))
      g_memory_lost = false;
}

// Returns whether both copies are up to date.
bool SaveMemory()
{
   if(g_testing)
      return true;
   string lines = MemoryLines();
   if(lines == g_saved && !g_memory_failing)
      return true;
   if(!g_memory_failing)
      g_failing_moment = g_now;
   g_generation++;
   g_memory_failing = false;
   // After a failure the next copy is left alone: it may be the only whole one.
   for(int copy = 0; copy < MEMORY_COPIES && !g_memory_failing; copy++)
   {
      string generation = FieldLine("generation", IntegerToString(g_generation));
      g_memory_failing = !WriteSealed(MemoryName(copy), "memory", generation + lines);
   }
   g_saved = lines;
   return !g_memory_failing;
}
